"""The TypeScript package on S3. It goes over TLS, since Node brings an OpenSSL of its own."""

import json
import os
import subprocess

from paths import ROOT


def test_the_typescript_package_reaches_s3(minio, tls_options, s3_folder):
    env = {
        "UPWELL_ADDON": str(ROOT / "build" / "release" / "node" / "upwell.node"),
        "UPWELL_FOLDER": s3_folder,
        "UPWELL_STORAGE": json.dumps({**minio.storage_options(), **tls_options}),
    }
    subprocess.run(
        ["node", "node/test/s3.integration.mjs"], cwd=ROOT, env={**os.environ, **env}, check=True
    )
