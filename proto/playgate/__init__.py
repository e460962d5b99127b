"""The contract: the API's messages, and the few pure functions that both ends must agree on."""
