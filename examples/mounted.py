"""Serve Luff's page and API inside your own app. Run it with: LUFF_TOKEN=… uvicorn --http h11 mounted:app"""

from fastapi import FastAPI

import luff
from luff.server import create_app

agents = create_app(luff.Agent(instructions="Answer questions about this project.", settings=True))
# With its lifespan, turns are handed over in good order when your app stops.
app = FastAPI(lifespan=agents.router.lifespan_context)
app.mount("/luff", agents)


@app.get("/")
def home() -> dict[str, str]:
    return {"agent": "/luff/"}
