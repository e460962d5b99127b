from playgate import v1 as pb
from playgate_client import Client
from tests.support import changes

URL = 'https://ci.example/7?a="><script>alert(1)</script>'


def test_a_check_is_listed_in_the_editor_and_shows_on_the_card_and_inbox(company, visitor):
    ada, page = company.client("ada"), visitor("ada")
    editor = page.submit(f"/catalog/skill/{changes.SKILL}/edit", do="add:checks")
    preview = page.submit(editor, {".checks.0": "suite"}, do="preview")
    listing = page.submit(preview, do="file", reason="Ours.").headers["location"].split("/")[-1]
    ada.wait_for_evals(listing)
    ada.approve(change_id=listing)
    ada.promote(change_id=listing)

    change = ada.wait_for_evals(changes.proposed(company.client("ci"))).id
    assert "suite missing" in page.read("/")
    service = {"kind": pb.PRINCIPAL_KIND_SERVICE, "access": {"checks": ["suite"]}}
    with Client(company.address, ada.create_principal(name="tester", **service).token) as tester:
        found = {"outcome": pb.OUTCOME_FAILED, "url": URL, "detail": "<b>1 failed</b>"}
        tester.report_check(change_id=change, attempt=1, name="suite", **found)
    assert "suite failed" in page.read("/")
    assert f"Found <b>1 failed</b> Link {URL}" in page.read(f"/changes/{change}")
    assert "<script>alert" not in page.get(f"/changes/{change}").text
