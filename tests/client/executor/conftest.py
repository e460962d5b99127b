from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic import Anthropic

from playgate.states import UNFINISHED
from playgate_client.executor import Executor
from tests.support.executions import KEY, Answers, step_of


@pytest.fixture
def ada(company):
    return company.client("ada")


@pytest.fixture
def answers(ada):
    return Answers(ada)


@pytest.fixture
def executor(company, model, answers, tmp_path):
    """Makes executors for the `runtime` service, whose gates `ada` answers."""
    model.answer = lambda request: f"Output of {step_of(request)}."

    def make(*tools, client=None, **options):
        api = Anthropic(api_key=KEY, base_url=model.url)
        options = {"folder": tmp_path, "on_gate": answers, "api": api, **options}
        return Executor(client or company.client("runtime"), tools, **options)

    return make


@pytest.fixture
def background(executor, ada, model):
    """Runs executors on threads, and ends whatever a failed test leaves waiting."""
    with ThreadPoolExecutor() as threads:
        yield threads.submit
        model.release()
        for execution in ada.list_executions.all(states=UNFINISHED):
            ada.stop_execution(execution_id=execution.id)
