name: Playgate
description: Try skills on a pull request, propose them on merge, and check for drift on a schedule.

inputs:
  server:
    description: Playgate's address, as HOST:PORT.
    required: true
  token:
    description: >-
      The stored token of a service that may propose skills. Without one, the job's own identity
      token is exchanged, which takes the permission `id-token: write`.
    default: ""
  audience:
    description: The audience that the server's trust names.
    default: playgate
  paths:
    description: The folders of skills, one to a line.
    default: skills
  mode:
    description: >-
      `check`, `propose` or `drift`. By default a pull request is checked, a push is proposed, and
      any other event looks for drift.
    default: ""
  people:
    description: >-
      For `propose`: a line `LOGIN=NAME` for each GitHub user, where NAME is their name in Playgate.
      `LOGIN=` alone is for a bot, or for somebody who has left.
    default: ""
  prune:
    description: Whether to propose retiring a skill that has left its folder.
    default: "false"
  evals:
    description: Whether `drift` also runs each live revision's cases.
    default: "false"
  github-token:
    description: Reads pull requests, and comments on them.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        # Leaves the Python of the job's later steps alone. It also leaves LD_LIBRARY_PATH unset,
        # and outside /opt/hostedtoolcache this Python needs that, so each step below sets it.
        update-environment: false
    # Inputs reach the scripts as variables. An expression inside one would be run as code.
    - name: Install Playgate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        root="$GITHUB_ACTION_PATH/../.."
        "$PYTHON" -I -m venv "$RUNNER_TEMP/playgate"
        "$RUNNER_TEMP/playgate/bin/pip" install --quiet --constraint "$root/constraints.txt" "$root"
    - name: Run Playgate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PLAYGATE_SERVER: ${{ inputs.server }}
        PLAYGATE_TOKEN: ${{ inputs.token }}
        INPUT_AUDIENCE: ${{ inputs.audience }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_PEOPLE: ${{ inputs.people }}
        INPUT_PRUNE: ${{ inputs.prune }}
        INPUT_EVALS: ${{ inputs.evals }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$RUNNER_TEMP/playgate/bin/python" -I "$GITHUB_ACTION_PATH/run.py"
