"""The model that evals and executors ask, unless they are given another."""

DEFAULT_MODEL = "claude-sonnet-5-6"
MAX_OUTPUT_TOKENS = 16_000

BAD_STOPS = {
    "refusal": "The model refused to answer.",
    "max_tokens": f"The answer was cut off at the limit of {MAX_OUTPUT_TOKENS:,} tokens.",
    "model_context_window_exceeded": "The answer was cut off: the model's context was full.",
    "pause_turn": "The answer was cut off: the model paused its turn.",
    "tool_use": "The model called a tool in place of answering.",
    "schema_enforcement_failed": "The model could not give its answer in the required form.",
}
