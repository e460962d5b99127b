version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  except:
    # Every command answers with a Receipt, and a Get with the thing that was asked for.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [PACKAGE]
