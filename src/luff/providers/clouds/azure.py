"""Signing in to Azure with Microsoft Entra ID."""

import logging
import time

from azure import identity

from luff.providers.grants import Grant
from luff.providers.target import Target

ADVICE = "Run `az login`, or set AZURE_OPENAI_API_KEY"

# Without a handler its warnings, which repeat the error, would be printed over the screen.
logging.getLogger("azure").addHandler(logging.NullHandler())


def sign_in(target: Target) -> Grant:
    audience = "ai.azure.com" if target.api == "anthropic" else "cognitiveservices.azure.com"
    with identity.DefaultAzureCredential() as credential:
        token = credential.get_token(f"https://{audience}/.default")
    return Grant.expiring(token.token, token.expires_on - time.time())
