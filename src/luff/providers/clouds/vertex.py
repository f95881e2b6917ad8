"""Signing in to Vertex AI with Google's Application Default Credentials."""

import datetime
import warnings

import google.auth
import requests
from google.auth.transport.requests import Request

from luff.providers.grants import Grant
from luff.providers.target import Target

ADVICE = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"

# It would be printed over the screen at each renewal. If a quota project is needed, Vertex's error says so.
warnings.filterwarnings("ignore", "Your application has authenticated using end user credentials")


def sign_in(target: Target) -> Grant:
    with requests.Session() as session:
        request = Request(session)
        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"], request)
        credentials.refresh(request)  # type: ignore[no-untyped-call]
    now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    seconds = (credentials.expiry - now).total_seconds() if credentials.expiry else 3600
    billed = {"x-goog-user-project": credentials.quota_project_id} if credentials.quota_project_id else {}
    return Grant.expiring(str(credentials.token), seconds, billed)
