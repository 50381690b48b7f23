"""The app's routes: each page's own under api/, and the pages' files."""

import getpass
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from rise_ray.inputs import InputError
from rise_ray.review import frames
from rise_ray.review.calibration.routes import routes as calibration
from rise_ray.review.priors.routes import routes as priors
from rise_ray.review.questions.routes import routes as questions
from rise_ray.review.tracks.routes import routes as tracks
from rise_ray.review.workspace import Workspace

PAGES = {"tracks": tracks, "questions": questions, "priors": priors, "calibration": calibration}


def create_app(workspace: Workspace) -> FastAPI:
    app = FastAPI(openapi_url=None)
    pages = list(PAGES) if workspace.run else ["calibration", "priors"]

    @app.get("/api/workspace")
    def describe() -> dict[str, Any]:
        workspace.reload()
        sites = [
            {
                "id": site.id,
                "cameras": [{"id": c.id, "size": c.image_size, "calibrated": c.calibrated} for c in site.cameras],
                "recordings": [{"id": r.id, "fps": r.fps, "cameras": list(r.views)} for r in site.recordings],
            }
            for site in workspace.manifest.intersections
        ]
        return {"path": workspace.path, "pages": pages, "user": _user(), "intersections": sites}

    app.include_router(frames.routes(workspace), prefix="/api/frame")
    for page in pages:
        app.include_router(PAGES[page](workspace), prefix=f"/api/{page}")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for kind in (InputError, RequestValidationError, OSError, BotoCoreError, ClientError):
        app.add_exception_handler(kind, _explain)
    return app


def _user() -> str:
    """The name that the page suggests. In a container, the user may have none."""
    try:
        return getpass.getuser()
    except KeyError, OSError:  # the latter from Python 3.13
        return ""


def _explain(request: Request, error: Exception) -> JSONResponse:
    """A page gives up on a request that gets 400, and sends one that gets 503 again."""
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}" for problem in error.errors()[:3])
        return JSONResponse({"error": "; ".join(problems)}, 400)
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, InputError) else 503)
