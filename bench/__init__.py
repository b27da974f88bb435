"""Upwell's benchmarks; docs/benchmarks.md has their method."""

import os

# Neither Upwell nor a peer may ask a cloud for credentials, whichever module is run.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for name in list(os.environ):
    if name.startswith(("AWS_CONTAINER_", "AWS_WEB_IDENTITY_")):
        del os.environ[name]
