"""Keeps every test, and every program that one starts, from asking a cloud for credentials."""

import os

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for name in list(os.environ):
    if name.startswith(("AWS_CONTAINER_", "AWS_WEB_IDENTITY_")):
        del os.environ[name]
