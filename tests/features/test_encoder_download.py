"""An encoder's files from a hub of the test's own."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT, CONFIG = "a" * 40, b'{"model_type": "whisper"}'


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(CONFIG).hexdigest())
        self.send_header("Content-Length", str(len(CONFIG)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONFIG)


def test_a_timeout_of_years_does_not_stop_a_download(tmp_path):
    script = "from ser.features.encoder_files import Checkpoint; print(Checkpoint.pin('us/ours').revision)"
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
        }
        done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
        server.shutdown()
    assert done.stdout.strip() == COMMIT, done.stderr
