import grpc
import pytest

from playgate import v1 as pb
from playgate.names import digest
from playgate_client.session import Session
from playgate_kernel.services.files import MAX_UPLOAD_FILES


@pytest.fixture
def upload(company):
    with grpc.insecure_channel(company.address) as channel:
        call = channel.stream_unary("/playgate.v1.FileService/UploadFiles")

        def send(*messages):
            raws = (pb.UploadFilesRequest(chunks=each).SerializeToString() for each in messages)
            answer = call(raws, metadata=[("authorization", f"Bearer {company.token('ada')}")])
            return pb.UploadFilesResponse.FromString(answer).digests

        yield send


def test_one_call_stores_files_that_are_split_repeated_or_empty(company, upload):
    digests = upload([b"a", b"b"], [], [b"c", b"", b"a"])
    files = [b"a", b"bc", b"", b"a"]
    assert digests == list(map(digest, files))
    assert [company.client("ada").download("any", each) for each in digests] == files


def test_too_many_files_are_refused_and_none_is_kept(company, upload):
    with pytest.raises(grpc.RpcError, match="10,000 files"):
        upload([b"one"] * (MAX_UPLOAD_FILES + 1))
    assert company.client("ada").find_missing_files(digests=[digest(b"one")]).digests


def test_small_files_share_calls_and_stored_ones_are_not_sent_again(company, monkeypatch):
    calls, send = [], Session.send
    monkeypatch.setattr(Session, "send", lambda *given: calls.append(given) or send(*given))
    ada = company.client("ada")
    files = [b"File %d" % n for n in range(1500)] + [bytes(5 * 2**20), b""]
    for _ in range(2):
        ada.upload_missing(files)
        assert len(calls) == 4
    assert not ada.find_missing_files(digests=list(map(digest, files))).digests
    assert ada.download("any", digest(files[-2])) == files[-2]  # It ends where a piece does.
