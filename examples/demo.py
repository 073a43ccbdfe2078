"""The whole road on generated data: train, evaluate, predict, export, serve and call. `make demo` runs this."""

import shlex
import subprocess
import sys
from pathlib import Path


def command(*words: object) -> list[str]:
    arguments = [str(word) for word in words]
    print(f"\n$ tfdet {shlex.join(arguments)}", flush=True)
    return [sys.executable, "-m", "tfdet", *arguments]


def tfdet(*words: object) -> None:
    if status := subprocess.run(command(*words)).returncode:
        sys.exit(status)


def main(folder: Path) -> None:
    data, run, export = folder / "data", folder / "run", folder / "export" / "shapes"
    tfdet("data", "demo", data)
    tfdet("train", "--data", data, "--out", run, "--overwrite", "train.steps=80", "train.validations=2")
    tfdet("evaluate", run, "--data", data, "--split", "test", "--json", folder / "scores.json")

    names = (data / "ImageSets" / "Main" / "test.txt").read_text().split()[:3]
    images = [data / "JPEGImages" / f"{name}.jpg" for name in names]

    def predict(name: str, model: object, *settings: str) -> None:
        outputs = ["--draw", folder / "pictures" / name, "--json", folder / "detections" / f"{name}.json"]
        tfdet("predict", model, *images, *outputs, *settings)

    predict("run", run, "precision=float32")  # That is the export's precision too.

    tfdet("export", run, "--to", export)
    # Port 0 takes any free one, and the server prints its two addresses once it is ready.
    serve = command("serve", export, "--host", "127.0.0.1", "--port", 0, "--rest-api-port", 0)
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        try:
            lines = [server.stdout.readline() for _ in range(2)]
            if not all(lines):
                sys.exit("The server did not start.")
            for address in (line.split()[-1] for line in lines):
                predict("grpc" if address.startswith("grpc") else "rest", address)
        finally:
            server.terminate()
    print(f"\nLook at the pictures in {folder / 'pictures'} and the report {run / 'report.html'}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))
