"""A mock model that reports usage like the Shannon API and can inject errors into packs."""

import json
import random
import re
import threading
import zlib

from tests.support.streams import make_chat_stream

OVERHEAD_TOKENS = 1190
MOODS = ["good", "bad", "mixed"]
CLASSIFY_OPTIONS = ("-t", "Classify: {{review}}", "--schema", "mood good|bad|mixed, n int")
_VOCABULARY = ["the", "price", "delivery", "was", "fine", "slow", "great", "box", "broke", "again"]


def make_reviews(count, seed=0):
    rng = random.Random(seed)
    return [
        f"#{n} " + " ".join(rng.choices(_VOCABULARY, k=rng.randint(4, 14))) for n in range(count)
    ]


def make_reviews_csv(texts):
    return "review\n" + "".join(f"{text}\n" for text in texts)


def classify_review(text):
    """Return the label for `text`. `n` is the review number, which exposes misassigned rows."""
    review = re.search(r"#(\d+).*", text)
    return {"mood": MOODS[zlib.crc32(review[0].encode()) % 3], "n": int(review[1])}


def parse_packed_rows(request):
    """Return the rows of a packed `request` by key, or None if it is not packed."""
    _, separator, rows = request.prompt.rpartition("The rows:\n")
    return json.loads(rows) if separator else None


class MockModel:
    def __init__(self, error_rate=0.0, seed=0, answer_row=classify_review, answer_packed_row=None):
        """A packed row is omitted with probability `error_rate`, and invalid with the same."""
        self.error_rate, self.rng = error_rate, random.Random(seed)
        self.answer_row, self.answer_packed_row = answer_row, answer_packed_row or answer_row
        self.billed_tokens = 0
        self._lock = threading.Lock()

    def __call__(self, request):
        rows = parse_packed_rows(request)
        with self._lock:
            value = (
                self.answer_row(request.prompt) if rows is None else self.build_pack_answer(rows)
            )
            text = value if isinstance(value, str) else json.dumps(value)
            prompt_tokens, completion_tokens = (
                OVERHEAD_TOKENS + len(request.body_bytes) // 4,
                len(text) // 4 + 1,
            )
            self.billed_tokens += prompt_tokens + completion_tokens
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
        return make_chat_stream(
            text, usage=usage | {"total_tokens": prompt_tokens + completion_tokens}
        )

    def build_pack_answer(self, rows):
        answers = []
        for key, row in rows.items():
            random_value = self.rng.random()
            if random_value < self.error_rate:
                continue
            is_invalid = random_value < 2 * self.error_rate
            answers.append(
                (key, {"mood": "invalid"} if is_invalid else self.answer_packed_row(row))
            )
        if self.error_rate:
            answers.append((f"r{len(rows) + 1}", {"mood": "good", "n": -1}))
            self.rng.shuffle(answers)
        return dict(answers)
