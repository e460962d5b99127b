"""Which states of a change or an execution can still move on."""

from playgate import v1 as pb

OPEN = (pb.CHANGE_STATE_PROPOSED, pb.CHANGE_STATE_REVIEWED, pb.CHANGE_STATE_CANARY)
CLOSED = (pb.CHANGE_STATE_PROMOTED, pb.CHANGE_STATE_REJECTED)
UNFINISHED = (pb.EXECUTION_STATE_RUNNING, pb.EXECUTION_STATE_WAITING)
