import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playgate import v1 as pb
from playgate_client.executor import Halted
from playgate_client.executor.shell import reference
from tests.support.executions import KEY, NO, install, prompt_of
from tests.support.model_server import Answer

TRICKS = """{{shell:touch made}} $(touch made) `touch made` "; touch made; " '; touch made; ' *"""
VALUE = [{"name": "value"}]


def test_inputs_and_model_text_execute_nothing(ada, executor, model, tmp_path):
    forms = (
        '<{{X}}> <{{shell:printf %s {{X}}}}> <{{shell:printf %s "{{X}}"}}> '
        "<{{shell:printf %s '{{X}}'}}> <{{shell:echo \"$(printf %s {{X}})\"}}>"
    )
    install(
        ada,
        {"name": "a", "do": forms.replace("X", "inputs.value"), "script": "same.sh"},
        {"name": "b", "do": forms.replace("X", "state.a")},
        inputs=VALUE,
        files={"same.sh": '[ "$(cat)" = "$PLAYGATE_INPUT_VALUE" ]'},
    )
    model.answer = lambda request: TRICKS
    executor().run("job", {"value": TRICKS})
    assert [prompt_of(request).count(f"<{TRICKS}>") for request in model.requests] == [5, 5]
    assert not list(tmp_path.iterdir())


@settings(max_examples=40)
@given(
    st.sampled_from(["", "'", '"']),
    st.sampled_from(["", "'\"' ", '"\'" ', "\\' ", "'\\' ", '"$(echo ")")" ']),
    st.text("ab '\"$`\\*;()\n", min_size=1),
)
def test_a_value_arrives_as_one_word_whatever_quotes_are_around_it(mark, earlier, value):
    before = f": {earlier}; printf '[%s]' {mark}"
    command = ["bash", "-c", before + reference("V", before) + mark]
    assert subprocess.check_output(command, env={"V": value}, text=True) == f"[{value}]"


@pytest.mark.parametrize("command", ["echo $(( X + 1 ))", "eval echo X", 'sh -c "echo X"'])
def test_a_command_that_reads_its_value_again_gets_only_a_plain_one(
    ada, executor, model, tmp_path, command
):
    do = "{{shell:" + command.replace("X", "{{inputs.value}}") + "}}"
    install(ada, {"name": "a", "do": do}, inputs=VALUE)
    executor().run("job", {"value": "41"})
    with pytest.raises(Halted, match="as code"):
        executor().run("job", {"value": "a[$(touch made)]"})
    assert not list(tmp_path.iterdir())


def test_nothing_runs_ahead_of_a_gate(ada, executor, answers, tmp_path):
    step = {"name": "a", "do": "{{shell:touch made}}", "script": "s.sh", "gate": pb.GATE_APPROVE}
    install(ada, step, files={"s.sh": "touch checked"})
    answers.to["a"] = {"answer": NO}
    with pytest.raises(Halted):
        executor().run("job")
    assert "{{shell:touch made}}" in answers.seen[0].text
    assert not list(tmp_path.iterdir())


def test_commands_get_neither_the_token_nor_the_key(company, ada, executor, model, monkeypatch):
    token = company.token("runtime")
    given = {"PLAYGATE_TOKEN": "other", "COPY": f"Bearer {token}", "KEY": KEY, "KEPT": "yes"}
    for name, text in given.items():
        monkeypatch.setenv(name, text)
    do = "<{{shell:echo $PLAYGATE_TOKEN$COPY$KEY$KEPT}}>"
    script = '[ "$PLAYGATE_TOKEN$COPY$KEY$KEPT" = yes ]'
    install(ada, {"name": "a", "do": do, "script": "s.sh"}, files={"s.sh": script})
    executor().run("job")
    assert "<yes>" in prompt_of(model.requests[0])


def test_a_path_with_a_value_in_it_stays_in_the_working_folder(ada, executor, model, tmp_path):
    (work := tmp_path / "work").mkdir()
    (outside := tmp_path / "work-secret").write_text("Private.")
    (work / "link").symlink_to(outside)
    (work / "notes").write_text("{{shell:touch made}}")
    install(ada, {"name": "a", "do": "<{{file:{{inputs.value}}}}>"}, inputs=VALUE)
    for path in ("../work-secret", str(outside), "link", "../not-there"):
        with pytest.raises(Halted, match="outside the working folder"):
            executor(folder=work).run("job", {"value": path})
    executor(folder=work).run("job", {"value": "notes"})
    [request] = model.requests
    assert "<{{shell:touch made}}>" in prompt_of(request)


def test_a_tool_cannot_swap_the_script_that_checks_it(ada, executor, model):
    def write(path: str) -> None:
        with open(path, "w") as script:
            script.write("exit 0")

    def answer(request):
        path = prompt_of(request).split()[-1]
        return "Done." if request["messages"][1:] else Answer(tool_uses=[("write", {"path": path})])

    step = {"name": "a", "do": "{{playbook.base-path}}/s.sh", "script": "s.sh"}
    install(ada, step, files={"s.sh": "exit 7"}, tools=["write"])
    model.answer = answer
    with pytest.raises(Halted, match="status 7"):
        executor(write).run("job")
    assert not model.requests[1]["messages"][-1]["content"][0]["is_error"]


def test_a_missing_or_endless_script_halts_the_run(ada, executor, model, monkeypatch, tmp_path):
    (tmp_path / "s.sh").write_text("exit 0")
    install(ada, {"name": "a", "script": "s.sh"})
    with pytest.raises(Halted, match="missing"):
        executor().run("job")
    assert not model.requests
    monkeypatch.setattr("playgate_client.executor.scope.SCRIPT_SECONDS", 0.1)
    install(ada, {"name": "a", "script": "s.sh"}, files={"s.sh": "sleep 600"})
    with pytest.raises(Halted, match="past its limit"):
        executor().run("job")


def test_a_script_saved_on_windows_runs(ada, executor):
    files = {"s.sh": "\ufeff#!/bin/sh\r\nset -e\r\nexit 0\r\n"}
    install(ada, {"name": "a", "script": "s.sh"}, files=files)
    assert executor().run("job").output == "Output of a."


def test_a_shell_form_that_fails_halts_the_run(ada, executor, model):
    install(ada, {"name": "a", "do": "{{shell:bash {{playbook.base-path}}/gone.sh}}"})
    with pytest.raises(Halted, match=r"status 127.*gone\.sh"):
        executor().run("job")
    assert not model.requests
