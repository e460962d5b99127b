"""Every view. One that is listed here is created, followed, reported on and can be rebuilt."""

from playgate_projections.catalog import LIVE
from playgate_projections.changes import CHANGES
from playgate_projections.event_index import EVENT_INDEX
from playgate_projections.executions import EXECUTIONS
from playgate_projections.history import HISTORY
from playgate_projections.inbox import REVIEW_QUEUE
from playgate_projections.knowledge import KNOWLEDGE

VIEWS = [CHANGES, EVENT_INDEX, LIVE, REVIEW_QUEUE, HISTORY, EXECUTIONS, KNOWLEDGE]
