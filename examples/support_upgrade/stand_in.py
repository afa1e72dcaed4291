"""Two keyword matchers behind OpenAI's chat API, which stand in for an old model and a new one."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLAIN_WORDS = {
    "resend_invoice": ["invoice"],
    "refund_payment": ["refund"],
    "reset_password": ["password"],
    "track_order": ["track"],
}
HINTS = {
    "resend_invoice": ["receipt", "bill", "accountant", "vat"],
    "refund_payment": ["twice", "money back", "charged", "broken"],
    "reset_password": ["log in", "sign in", "locked"],
    "track_order": ["parcel", "courier", "delivery", "arrive"],
}


def choose_tool(model, messages):
    """The old one reads the last message for the plain word. The new one reads all, for hints."""
    said = [message["content"].lower() for message in messages if message["role"] == "user"]
    is_new = model == "support-2"
    for text in reversed(said if is_new else said[-1:]):
        for keywords in (PLAIN_WORDS, HINTS) if is_new else (PLAIN_WORDS,):
            for tool, words in keywords.items():
                if any(word in text for word in words):
                    return tool
    return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": "Could you tell me a little more?"}
        if tool := choose_tool(request["model"], request["messages"]):
            call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        reply = {
            "model": request["model"],
            "choices": [{"message": message, "finish_reason": "tool_calls" if tool else "stop"}],
            "usage": {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": 12},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64
