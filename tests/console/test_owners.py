from playgate import v1 as pb
from tests.console.visitor import filed, words
from tests.support.kinds import install, tool

PAGE = "/catalog/tool/orders"
SALES = {".owners.1": "sales"}


def test_a_member_edits_the_owners_and_both_teams_admins_approve(company, visitor):
    ada, content = company.client("ada"), tool()
    ada.set_access(name="maya", access=pb.Access(admin_of=["support"]))
    ada.set_access(name="pat", access=pb.Access(admin_of=["sales"]))
    added = ada.create_principal(
        name="mel", kind=pb.PRINCIPAL_KIND_PERSON, access=pb.Access(member_of=["support"])
    )
    content.owners.append("support")
    install(ada, "tool/orders", content)
    mel, maya, pat = visitor(), visitor("maya"), visitor("pat")
    mel.submit("/sign-in", token=added.token)
    assert "Owned by support" in mel.read(PAGE) and "support" in mel.read("/catalog?kind=tool")
    assert "Incident" in maya.read(PAGE) and "Incident" not in pat.read(PAGE) + mel.read(PAGE)

    preview = mel.submit(mel.submit(f"{PAGE}/edit", do="add:owners"), SALES, do="preview")
    assert "Who could approve it: pat, maya, ada." in words(preview)
    card = "/changes/" + filed(mel.submit(preview, do="file", reason="Share it"))
    maya.submit(card, do="approve")
    assert "It awaits sales. Who could approve it: pat, ada." in mel.read(card)
    pat.submit(card, do="approve")
    pat.submit(card, do="promote")
    assert "Owned by sales declared support declared" in mel.read(PAGE)
    ownerless = mel.submit(mel.submit(f"{PAGE}/edit", do="remove:owners.0"), do="remove:owners.0")
    assert "to 'none'" in words(mel.submit(ownerless, do="preview"))
