"""The server as a client with no SDK and no proto files meets it."""

import grpc
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from playgate import v1 as pb
from tests.support.changes import events

PROPOSE = "/playgate.v1.ChangeCommandService/Propose"


@pytest.fixture
def channel(company):
    with grpc.insecure_channel(company.address) as channel:
        yield channel


def bearer(company, name):
    return [("authorization", f"Bearer {company.token(name)}")]


def test_health_and_reflection_need_no_token_and_are_enough_to_make_a_call(company, channel):
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    method = pool.FindServiceByName("playgate.v1.ServingService").methods_by_name["Resolve"]
    request, response = map(
        message_factory.GetMessageClass, (method.input_type, method.output_type)
    )

    answer = channel.unary_unary("/playgate.v1.ServingService/Resolve")(
        json_format.Parse('{"skill": "ticket-support"}', request()).SerializeToString(),
        metadata=bearer(company, "runtime"),
    )

    assert health.status == health.SERVING
    assert response.FromString(answer).version == 1


def test_bad_fields_come_all_at_once_with_a_stable_reason_and_nothing_is_appended(company, channel):
    before = len(events(company.client("ada")))
    steps = [{"name": "客服" * 50, "requires": [f"缺{n}" * 40]} for n in range(300)]
    request = pb.ProposeRequest(
        draft={"resource": "skill/ticket-support", "playbook": {"steps": steps}}
    )

    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(PROPOSE)(request.SerializeToString(), metadata=bearer(company, "ada"))

    info, bad = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail, message in zip(
        rpc_status.from_call(caught.value).details, (info, bad), strict=True
    ):
        assert detail.Unpack(message)
    assert (caught.value.code(), info.reason) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        "INVALID_ARGUMENT",
    )
    assert ("playgate-reason", "INVALID_ARGUMENT") in caught.value.trailing_metadata()
    assert bad.field_violations[0].field == "draft.playbook.goal"
    assert "more problems" in bad.field_violations[-1].description
    assert len(events(company.client("ada"))) == before


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (pb.ProposeRequest(reason="a\0b").SerializeToString(), "reason: holds U+0000"),
        (b"\xf8\x07\x01", "does not know"),
        (b"\x1a\x01\xff", "UTF-8"),
    ],
)
def test_what_protobuf_lets_through_is_refused_with_its_cause(company, channel, raw, cause):
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(PROPOSE)(raw, metadata=bearer(company, "ada"))

    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in caught.value.details()
