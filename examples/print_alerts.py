"""A webhook on this machine that prints each alert: print_alerts.py PORT. Its URL is json://127.0.0.1:PORT."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class AlertPrinter(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(alert["title"], alert["message"], sep="\n", end="\n\n", flush=True)
        self.send_response(200)
        self.end_headers()


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), AlertPrinter).serve_forever()
