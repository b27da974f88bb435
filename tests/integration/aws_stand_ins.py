"""Stand-ins on loopback for STS, single sign-on, a container's agent and an instance's metadata.

They hand out temporary keys from MinIO's own STS, so MinIO checks all that is signed with them.
"""

import hashlib
import hmac
import http.client
import json
import re
import time
from contextlib import closing
from datetime import datetime, timezone
from urllib.parse import parse_qsl

from s3_proxy import Proxy, Reply

ROLES = "/latest/meta-data/iam/security-credentials/"


def iso_time(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def temporary_keys(minio):
    """The id, secret and token of a new session."""
    body, host = "Action=AssumeRole&Version=2011-06-15", f"127.0.0.1:{minio.port}"
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope, names = f"{now[:8]}/us-east-1/sts/aws4_request", "host;x-amz-date"
    request = f"POST\n/\n\nhost:{host}\nx-amz-date:{now}\n\n{names}\n"
    request += hashlib.sha256(body.encode()).hexdigest()
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{minio.secret}".encode()
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    signed = f"Credential={minio.key}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    headers = {
        "x-amz-date": now,
        "content-type": "application/x-www-form-urlencoded",
        "authorization": f"AWS4-HMAC-SHA256 {signed}",
    }
    with closing(http.client.HTTPConnection(host)) as link:
        link.request("POST", "/", body, headers)
        reply = link.getresponse().read().decode()
    elements = "AccessKeyId", "SecretAccessKey", "SessionToken"
    return [re.search(f"<{name}>(.*?)<", reply)[1] for name in elements]


def key_of(request):
    """The id of the key that signed it."""
    return re.search("Credential=(.*?)/", request.headers["authorization"])[1]


class Services(Proxy):
    """All four on one port. `fault` is a rule, as for a Proxy, that comes before them."""

    def __init__(self, minio):
        super().__init__(minio.port)
        self.minio, self.url = minio, f"http://127.0.0.1:{self.port}"
        self.lifetime = 3600
        self.issued, self.forms = [], []
        self.fault = lambda request: None
        self.rule = lambda request: self.fault(request) or self.answer

    def issue(self):
        keys = temporary_keys(self.minio)
        self.issued.append(keys[0])
        return *keys, time.time() + self.lifetime

    def answer(self, request):
        if request.method == "POST":
            return self.sts(dict(parse_qsl(request.body.decode())))
        if request.path == "/federation/credentials":
            key, secret, token, end = self.issue()
            role = {"accessKeyId": key, "secretAccessKey": secret, "sessionToken": token}
            role["expiration"] = int(end * 1000)
            return Reply(200, json.dumps({"roleCredentials": role}).encode())
        if request.matches("^PUT /latest/api/token$"):
            has_life = "x-aws-ec2-metadata-token-ttl-seconds" in request.headers
            return Reply(200, b"session==") if has_life else Reply(400)
        if request.path.startswith(ROLES):
            if request.headers.get("x-aws-ec2-metadata-token") != "session==":
                return Reply(401)
            if request.path == ROLES:
                return Reply(200, b"a+role@1\n")
        if request.path not in ("/container", f"{ROLES}a+role@1"):
            return Reply(404)
        key, secret, token, end = self.issue()
        keys = {"AccessKeyId": key, "SecretAccessKey": secret, "Token": token}
        return Reply(200, json.dumps({**keys, "Expiration": iso_time(end)}).encode())

    def sts(self, form):
        self.forms.append(form)
        key, secret, token, end = self.issue()
        keys = (
            f"<SessionToken>{token}</SessionToken><SecretAccessKey>{secret}</SecretAccessKey>"
            f"<Expiration>{iso_time(end)}</Expiration><AccessKeyId>{key}</AccessKeyId>"
        )
        action = form["Action"]
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())
