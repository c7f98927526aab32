"""causalvae learn --ask"""

import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from causalvae._errors import InputError, counted
from causalvae._io import wording
from causalvae._io.files import write_atomically
from causalvae._queries.questions import Question, Statement, as_toml, questions
from causalvae._result import Result
from causalvae._settings import Settings

from .console import err, plain

_REPLIES = {"y": "yes", "yes": "yes", "n": "no", "no": "no", "": "skip", "s": "skip", "skip": "skip", "q": "quit"}


def with_answers(learn: Callable[[Settings], Result], settings: Settings) -> Result:
    """Learn, put the best question, and learn again with the answer, until nothing is open or the user has enough."""
    names = (Path("answers.toml" if number == 1 else f"answers-{number}.toml") for number in count(1))
    path = next(name for name in names if not name.exists())
    informed = replace(settings, knowledge=(*settings.knowledge, str(path)))
    result, asked, said = learn(settings), set[str](), tuple[Statement, ...]()
    while question := _next_question(result, asked):
        asked.add(question.text)
        if (reply := _reply_to(question)) == "quit":
            break
        if not (answer := {"yes": question.yes, "no": question.no}.get(reply)):
            continue
        write_atomically(path, as_toml(said + answer))
        try:
            result, said = learn(informed), said + answer
        except InputError as error:
            err.print(plain(f"That answer was not kept. {error}"))
            write_atomically(path, as_toml(said))
        err.print(plain(wording.orientations(result._view) or wording.headline(result._view)))
    if said:
        err.print(f"Wrote your answers to {path}. Next time, add: --knowledge {path}")
    else:
        path.unlink(missing_ok=True)
    return result


def _next_question(result: Result, asked: set[str]) -> Question | None:
    view = result._view
    return next((question for question in questions(view.record, view.edges) if question.text not in asked), None)


def _reply_to(question: Question) -> str:
    err.print(plain(f"{question.text} (settles {counted(len(question.edges), 'arrow')})"))
    while True:
        err.print("  y = yes, n = no, Enter = I don't know, q = finish: ", end="")
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:
            line = ""
        if not line:
            err.print()
            return "quit"
        if (word := line.strip().lower()) in (*_REPLIES, "quit"):
            return _REPLIES.get(word, word)
