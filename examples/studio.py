"""`make studio`: start Label Studio and `tfdet studio` together, for this machine only. See docs/studio.md."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tfdet import Error, data
from tfdet.core import command
from tfdet.core.console import say
from tfdet.core.images import find_images
from tfdet.core.records import Record
from tfdet.data.demo import CLASSES, write_images
from tfdet.serve.ports import LOOPBACK, listen
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE
from tfdet.studio.__main__ import PRELABEL_HELP
from tfdet.studio.__main__ import port as port_number
from tfdet.studio.folder import Folder, kept_secret
from tfdet.studio.form import Form
from tfdet.studio.label_studio import LabelStudio, Unavailable
from tfdet.studio.project import Project
from tfdet.studio.uploads import digests_in, upload, upload_digest

PROGRAM = Path(__file__).resolve().parents[1] / ".venv-studio/bin/label-studio"
USER = "labeller@example.com"
START_SECONDS = 900
SHAPES, IMAGES, LABELLED = "Shapes", 120, 80
SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "ML_BLOCK_LOCAL_IP": "false",
    "ALLOWED_HOSTS": f"{LOOPBACK},localhost",
    # Its usual 1 and 3 seconds are short for a machine that is training, and it then drops pre-labels silently.
    "ML_TIMEOUT_HEALTH": "30",
    "ML_TIMEOUT_SETUP": "30",
    "HOST": "",
}
# Its pages have it fetch tips from GitHub, and no setting stops that. A proxy without a host does.
NO_INTERNET = {"https_proxy": "none://", "no_proxy": LOOPBACK}


@contextmanager
def child(words: Sequence[object], **options: Any) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([str(word) for word in words], stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def label_studio(folder: Path, port: int, password: str, token: str) -> Iterator[LabelStudio]:
    """A client of a Label Studio that keeps its data in `folder`, and runs until the block ends."""
    if not PROGRAM.exists():
        raise Error(f"{PROGRAM} is missing. `make studio` installs it.")
    with listen(LOOPBACK, port, "--label-studio-port") as listener:
        port = listener.getsockname()[1]
    # Its database holds the token and the backend's secret as plain text.
    folder.mkdir(0o700, parents=True, exist_ok=True)
    settings = SETTINGS | {"USERNAME": USER, "PASSWORD": password, "USER_TOKEN": token, "BASE_DATA_DIR": str(folder)}
    environment = os.environ | NO_INTERNET | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    words = [PROGRAM, "start", "--no-browser", "--enable-legacy-api-token", "--internal-host", LOOPBACK, "--port", port]
    log, deadline = folder / "log.txt", time.monotonic() + START_SECONDS
    with (
        log.open("w") as output,
        child(words, env=environment, cwd=folder, stdout=output, stderr=output) as process,
        closing(LabelStudio(f"http://{LOOPBACK}:{port}", token)) as studio,
    ):
        while not answers(studio):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Error(f"Label Studio did not start. See {log}.")
            time.sleep(0.5)
        yield studio


def answers(studio: LabelStudio) -> bool:
    with suppress(Unavailable):
        return bool(studio.call("GET", "current-user/whoami"))
    return False


def annotate(studio: LabelStudio, form: Form, task: int, record: Record) -> None:
    studio.call("POST", f"tasks/{task}/annotations/", json={"result": form.regions(record.boxes or (), record.size)})


def import_labels(project: Project, records: Sequence[Record]) -> None:
    """Annotate the tasks that were made of these records' images, unless they have been."""
    form, by_digest = project.form(), {upload_digest(record.path): record for record in records if record.path}
    for task in list(project.tasks("annotations")):
        for digest in digests_in(str(form.image(task))):
            if digest in by_digest and not task["annotations"]:
                annotate(project.studio, form, task["id"], by_digest[digest])


def fill_with_shapes(project: Project, folder: Path) -> None:
    write_images(folder, count=IMAGES)
    upload(project, find_images(folder))
    import_labels(project, data.read([folder]).records[:LABELLED])


def open_project(studio: LabelStudio, home: Path, name: str | None, classes: Sequence[str]) -> tuple[Project, Path]:
    """The project and its backend's folder. Without a `name` it is that of generated shapes, which is filled once."""
    histories = []
    for file in sorted(home.glob("project-*/history.json")):
        with suppress(Error):  # Another project's trouble is not this one's.
            histories.append(Folder(file.parent).history())
    project = Project.open(studio, name or SHAPES, classes if name else CLASSES, histories)
    folder = Folder(home / f"project-{project.id}")
    if not name and folder.history().project != project.identity:
        fill_with_shapes(project, home / "shapes")
    folder.claim(project.identity, name or SHAPES, project.shown_version)
    return project, folder.path


def start(arguments: argparse.Namespace) -> int:
    folder, images = arguments.folder.absolute(), arguments.images
    if images and not images.is_dir():
        raise Error(f"{images} is not a folder.")
    if (images or arguments.classes) and not arguments.project:
        raise Error("--images and --classes need --project TITLE too.")
    password, token = kept_secret(folder / "password"), kept_secret(folder / "token")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        say("Starting Label Studio, which takes a minute the first time.")
        studio = stack.enter_context(
            label_studio(folder / "label-studio", arguments.label_studio_port, password, token)
        )
        project, out = open_project(studio, folder, arguments.project, arguments.classes)
        words = [sys.executable, "-m", "tfdet.studio", "--label-studio", studio.address, "--project", project.id]
        words += ["--out", out, *(["--images", images] if images else [])]
        words += ["--port", arguments.port, "--rest-api-port", arguments.rest_api_port, *arguments.overrides]
        words += ["--prelabel"] * arguments.prelabel + ["--recipe", arguments.recipe] * bool(arguments.recipe)
        environment = os.environ | {TOKEN_VARIABLE: token, SECRET_VARIABLE: password}
        backend = stack.enter_context(child(words, env=environment, stdout=subprocess.PIPE, text=True))
        if status_page := backend.stdout.readline().strip():
            print(f"Label at    {project.address}\nStatus at   {status_page}")
            print(f"Log in to both as {USER}, with the password in {folder / 'password'}. Ctrl-C stops.", flush=True)
        return backend.wait()
    return 0


def main() -> int:
    parser = command.new_parser("studio", __doc__)
    parser.prog = "examples/studio.py"
    add = parser.add_argument
    add("folder", type=Path, help="where both keep everything")
    add("--project", help="a title or a number (default: a project of generated images, most of them labelled)")
    add("--classes", metavar="NAME", nargs="+", default=[], help="create the project with these, if it is not there")
    add("--images", metavar="FOLDER", type=Path, help="upload these")
    add("--prelabel", action="store_true", help=PRELABEL_HELP)
    add("--recipe", help="what each round trains, such as accurate (default: faster_rcnn)")
    for flag, default in (("--label-studio-port", 8080), ("--port", 9090), ("--rest-api-port", 8501)):
        add(flag, metavar="N", type=port_number, default=default, help=f"0 takes any free one (default: {default})")
    return command.run(parser, None, start)


if __name__ == "__main__":
    sys.exit(main())
