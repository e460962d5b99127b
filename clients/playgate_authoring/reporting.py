"""Records the runs in a file."""

from pathlib import Path

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason, invalid
from playgate.names import digest
from playgate_authoring.formats import documents, read_report, syntax, tables
from playgate_client import Client
from playgate_client.batching import batches

_BATCH_RUNS, _BATCH_BYTES = 1000, 3 << 20
_NO_REVISION = "{} does not say which revision ran. Give --skill and --version."


def read_runs(client: Client, file: str, given: pb.Run) -> list[pb.RunReport]:
    """The file's runs, each with the fields of `given` that it leaves empty."""
    reports = _read(client, file, given)
    if given.id and len(reports) > 1:
        raise invalid(f"--id names one run, and {file} holds {len(reports)}.")
    for run in (each.run for each in reports):
        for field, value in given.ListFields():
            setattr(run, field.name, getattr(run, field.name) or value)
    if not any(each.run.skill and each.run.version for each in reports):
        raise invalid(_NO_REVISION.format(file))
    return reports


def report_runs(client: Client, reports: list[pb.RunReport]) -> pb.Receipt:
    """Sends any number. The receipt names each refused run by its place among them all."""
    receipt, sent = pb.Receipt(), 0
    for batch in batches(reports, pb.RunReport.ByteSize, _BATCH_RUNS, _BATCH_BYTES):
        answer = client.report_runs(reports=batch)
        for refused in answer.refused_runs:
            refused.index += sent
        receipt.MergeFrom(answer)
        sent += len(batch)
    return receipt


def _read(client: Client, file: str, given: pb.Run) -> list[pb.RunReport]:
    data = syntax.read_bytes(file)
    if tables.is_table(text := syntax.decode(data, file), file):
        lists = [field.name for field in pb.Run.DESCRIPTOR.fields if field.is_repeated]
        runs = documents.parse_messages(tables.rows(text, file, lists), file, pb.Run)
        return [pb.RunReport(run=run) for run in runs]
    nodes = syntax.compose_some(data, file)
    keys = documents.first_keys(nodes)
    if "overall_passed" in keys or "stages" in keys:
        return [_validation_report(client, Path(file), given)]
    if keys & {"run", "payload"}:
        return documents.parse_messages(nodes, file, pb.RunReport)
    return [pb.RunReport(run=run) for run in documents.parse_messages(nodes, file, pb.Run)]


def _validation_report(client: Client, file: Path, given: pb.Run) -> pb.RunReport:
    if not (given.skill and given.version):
        raise invalid(_NO_REVISION.format(file))
    if not file.is_file():
        raise invalid("Give a validation report as a file: its outputs are looked for beside it.")
    try:
        used = client.get_revision(resource=f"skill/{given.skill}", version=given.version)
        outputs = used.content.skill.playbook.outputs
    except PlaygateError as error:
        if error.reason is not Reason.NOT_ALLOWED:
            raise
        # A runtime cannot read a revision that is no longer served.
        outputs = client.resolve(skill=given.skill).playbook.outputs
    found = read_report(file, [output.name for output in outputs])
    # Sending one file twice counts once, while another run that wrote the same words counts anew.
    written = f"{given} {file.stat().st_mtime_ns}".encode() + file.read_bytes()
    found.run.id = given.id or digest(written)[:16]
    return found
