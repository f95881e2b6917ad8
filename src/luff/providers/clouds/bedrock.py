"""Signing requests to Bedrock with the credentials that AWS's own tools would use."""

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.session import Session

from luff.providers.grants import Grant
from luff.providers.target import Target

ADVICE = "Run `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK"
# botocore renews credentials that have less than ten minutes left, so those that it hands out last this long.
KEPT_SECONDS = 540


def sign_in(target: Target) -> Grant:
    if not target.region:
        raise LookupError("a signature needs a region, from AWS_REGION or providers.bedrock.region")
    if not (found := Session().get_credentials()):
        raise LookupError("no AWS credentials were found")
    credentials = found.get_frozen_credentials()

    def sign(method: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        request = AWSRequest(method=method, url=url, headers=headers, data=body)
        SigV4Auth(credentials, "bedrock-mantle", target.region).add_auth(request)
        return dict(request.headers.items())

    return Grant(None, KEPT_SECONDS, sign=sign, secrets=tuple(filter(None, credentials[:3])))
