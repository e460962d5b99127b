#!/bin/sh
# Looks at the files, so that the model's word is not enough.
cmp -s "$PLAYGATE_INPUT_TARGET.db" "$PLAYGATE_INPUT_TARGET.backup.db" && exit 0
echo "$PLAYGATE_INPUT_TARGET.backup.db is missing or out of date." >&2
exit 1
