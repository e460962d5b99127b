"""Setting single sign-on up from the command line."""

import pytest


@pytest.fixture
def company(start_server, issuer):
    return start_server(oidc_issuer=issuer.url, oidc_client_id="playgate")


def test_an_admin_maps_confirms_and_links(playgate, company, issuer):
    playgate("sign-on", "map", "Ops team", "--role", "operator")
    playgate("sign-on", "map", "x", "--leads", "nobody", refused="INVALID_ARGUMENT")
    stranger = company.client("ada").acting_as("")
    begun = stranger.begin_sign_in()
    back = issuer.authorize(begun.url, email="sam@example.com", groups=["Ops team"])
    stranger.finish_sign_in(flow=begun.flow, **back)

    assert "sam@example.com" in playgate("sign-on", "show").out
    assert "sam@example.com" in playgate("inbox").out
    assert "sam@example.com" not in playgate("inbox", "--as", "maya").out
    assert "(operator)" in playgate("sign-on", "confirm", "sam@example.com").out
    assert "sam@example.com" not in playgate("inbox").out
    playgate("sign-on", "link", "maya", "--subject", "m-1", "--reason", "Lost.")
    playgate("whoami", "--as", "maya", refused="UNAUTHENTICATED")
    assert "Linked to m-1" in playgate("audit", "report").out
    assert "mapped the group Ops team" in playgate("events").out

    playgate("principals", "add", "lee@example.com", "--save")
    assert "lee@example.com" in playgate("whoami", "--as", "lee@example.com").out


def test_a_job_exchanges_the_token_in_a_file(playgate, company, issuer, tmp_path):
    subject = "system:serviceaccount:jobs:importer"
    trust = "--issuer", issuer.url, "--audience", "playgate", "--claim", f"sub={subject}"
    playgate("sign-on", "trust", "cluster", "--service", "ci", *trust)
    (file := tmp_path / "token").write_text(issuer.sign(sub=subject, aud=["playgate"]) + "\r\n")
    token = playgate("sign-on", "exchange", file).out.strip()
    assert company.client("ada").acting_as(token).get_principal().name == "ci"
    playgate("sign-on", "exchange", file, refused="UNAUTHENTICATED")
