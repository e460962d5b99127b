"""Bring skills in from other tools' files, and write resources out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from playgate import v1 as pb
from playgate.errors import PlaygateError
from playgate.names import NAME_RULE, is_name, name_of, normal
from playgate_cli import options, terminal
from playgate_cli.filing import Filing, require_evidence
from playgate_cli.options import Resource, Why, flag, invalid, option
from playgate_cli.session import Session
from playgate_cli.terminal import dim, note, say
from playgate_client.describe import short


def import_skills(
    session: Session,
    filing: Filing,
    paths: options.SkillPaths,
    reason: Why = "",
    install: Annotated[bool, flag("--install", "Also approve and promote new skills.")] = False,
    source: Annotated[str, option("URL", "The commit or address that the files came from.")] = "",
    name: Annotated[str, option("NAME", "Import one skill under this name.", "--name")] = "",
    base: options.Base = None,
    written_by: options.WrittenBy = None,
    prune: Annotated[
        bool, flag("--prune", "Propose retiring skills whose files are gone.")
    ] = False,
    markdown: Annotated[bool, flag("--markdown", "Print a comment for a pull request.")] = False,
) -> None:
    """Propose skills from SKILL.md and similar files.

    It also reads PLAYBOOK.md and RUNBOOK.md. Unchanged skills are skipped, so it is safe to run on
    every merge.
    """
    from playgate_authoring import importing
    from playgate_cli import import_comment, import_summary

    if not (reason.strip() or filing.dry_run):
        raise invalid("Say why, with --reason.")
    if install and filing.no_wait:
        raise invalid("--install has to wait for the evals. Leave out --no-wait.")
    if name and not is_name(name):
        raise invalid(f"--name must be {NAME_RULE}.")
    if markdown and session.json:
        raise invalid("Give --markdown or --json, not both.")
    if prune and (name or base is not None):
        raise invalid("--prune is for a whole folder. Leave out --name and --base.")
    if not all(paths):
        raise invalid("A PATH is empty. For this folder, write a dot.")
    notes: list[str] = []
    with terminal.stages() as progress:
        imports = importing.read_skills(paths, notes, progress)
    if (name or base is not None) and len(imports) > 1:
        raise invalid(f"--name and --base are for one skill, and there are {len(imports)} here.")
    if name and not imports[0].error:
        imports[0].name = normal(name)
    for text in notes:
        note(dim(text))

    if prune or not all(each.error for each in imports):
        with terminal.stages() as progress:
            imports = importing.import_skills(
                session.client,
                imports,
                reason,
                source=source,
                base=base,
                dry_run=filing.dry_run,
                install=install,
                wait=not filing.no_wait,
                vouched=filing.vouch or (),
                written_by=list(filter(None, written_by or ())),
                try_cases=filing.check,
                folders=() if name or base is not None else paths,
                prune=prune,
                progress=progress,
            )
    for each in imports:
        if filing.check and each.change and each.skill.ByteSize() and not each.error:
            try:
                require_evidence(each.change)
            except PlaygateError as error:
                each.refuse(error)
    if markdown:
        terminal.document(import_comment.comment(imports, dry_run=filing.dry_run))
        import_summary.show_errors(imports)
    else:
        import_summary.show(filing, imports, pruned=prune)
    if any(each.error for each in imports):
        raise typer.Exit(1)


def export(
    session: Session,
    resource: Resource,
    out: Annotated[
        str, option("DIR", "Where to write. For an imported skill, ./NAME by default.", "--out")
    ] = "",
    version: Annotated[int | None, options.number("Export this revision.", "--version")] = None,
    change_id: Annotated[str, option("ID", "Export what this change proposes.", "--change")] = "",
    force: Annotated[
        bool,
        flag(
            "--force", "Overwrite changed files, and delete those that the revision no longer has."
        ),
    ] = False,
    as_manifest: Annotated[
        bool, flag("--manifest", "Write a manifest, even for an imported skill.")
    ] = False,
    alone: Annotated[bool, flag("--alone", "Leave out the resources that it uses.")] = False,
) -> None:
    """Export a resource as files.

    An imported skill is written in its original format. Anything else becomes a YAML manifest that
    includes the resources it uses.
    """
    from playgate_authoring import exporting

    if version and change_id:
        raise invalid("--version and --change each choose the content. Give only one.")
    client, resource, found = session.client, options.resource(resource), None
    source: dict[str, Any]
    if change_id:
        change = client.get_change(change_id=change_id)
        root = exporting.proposed(change, resource)
        source = {"change_id": change.id, "attempt": change.attempt}
        title = f"{resource}, as in attempt {change.attempt} of change {short(change.id)},"
    else:
        which: dict[str, Any] = {"version": version}
        found = client.get_revision(resource=resource, **which)
        root = pb.Manifest(name=name_of(found.revision.resource), content=found.content)
        source = {"version": found.revision.version}
        title = f"{found.revision.resource} v{found.revision.version}"
    folder, skill = Path(out or root.name), root.content.skill
    if skill.playbook_sources and not as_manifest:
        paths = exporting.export_skill(
            client, root.name, skill, folder, overwrite=force, owners=root.content.owners
        )
    else:
        manifests = [root]
        if found:
            manifests = (
                [exporting.manifest(found)] if alone else exporting.with_references(client, found)
            )
        if not out:
            _print_manifests(session, manifests)
            return
        paths = exporting.export_manifests(client, manifests, folder, overwrite=force)
    if session.json:
        terminal.json(source | {"folder": str(folder), "files": paths})
    else:
        what = paths[0] if len(paths) == 1 else f"{len(paths):,} files"
        say(f"Wrote {title} to {folder}: {what}.")


def _print_manifests(session: Session, manifests: list[pb.Manifest]) -> None:
    from playgate_authoring.exporting import files_in
    from playgate_authoring.formats import documents, messages

    if session.json:
        plain = list(map(messages.to_plain, manifests))
        terminal.json(plain if len(plain) > 1 else plain[0])
    else:
        terminal.document(documents.write_manifests(manifests))
    if any(files_in(manifests)):
        note(dim("Its skills have files. To take those to another server, give --out."))
