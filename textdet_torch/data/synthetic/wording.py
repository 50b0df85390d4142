"""What generated text says: prose, signs, numbers and code. A token is what one box should hold."""

import string
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from textdet_torch.data.chance import pick
from textdet_torch.data.synthetic.scripts import SCRIPTS

Tokens: TypeAlias = Callable[[np.random.Generator], str]

_COMMON = (
    "the the the of of to to in and and a a I is for on at no by it or be all you we if was as are "
    "with that this from have not but they which were an so one our up my me new can more"
).split()
_KEYWORDS = (
    "def return if else for in import from class self None int void const let function true null "
    "sudo ls cd git grep cat echo root SELECT FROM WHERE i x y n j k _ 0 1"
).split()
_OPERATORS = (
    "= = = == + - * / | || && < > <= -> => != += : ; , . { } } ) ] ); }; # // $ % & @ ... >>> -- "
    "\\ ? ~"
).split()
_CALLS = (
    "{}() {}({}) {}({}, {}): {}); {}.{} {}.{}({}) {}[{}] \"{}\" '{}', {}_{} __{}__ "
    "{}: {}; {}, --{} -{} "
    "<{}> </{}> {}={} {}::{} /{}/{}/{} ./{}.{} {}@{}:~$ [{}] *{} ${} #{} {}->{} {{{}}} `{}` "
    '_{} _{}_{} {}.__{}__ """{} {}.""" """'
).split()
_NUMBERS = (
    "{} {} {} {} {} -{} −{} +{} {}.{} {}.{} -{}.{} −0.{} .{} -.{} {}% -{}% {}.{}% +{}.{}% ${}.{} "
    "€{} £{} ({}) {},{} "
    "{}:{} {}/{}/{} {}-{}-{} {}e-{} #{} {}. {}) [{}] {}° {}m {}kg {}m² 10⁻⁶ ±{} {}.{}.{}.{} A{}"
).split()
_ADDRESSES = (
    "https://{}.com/{}/{}?{}={} http://{}.org/{}/{}/ www.{}.com {}@{}.org /{}/{}/{}.txt {}.net "
    "{}/{}/{} {}_{} {}_{}/{}_{} https://{}.org/{}/{}_{}/{}/{}_{} {}_{}_{}.{}"
).split()
_SIGNS = "= = = + + − - – — × ÷ / < > ≤ ≥ ± % & | : * ( ) ? ! # @ § ~".split()
_PUNCTUATED = (
    "{}, {}, {}, {}. {}. {}. {}: {}; {}! {}? ({}) ({} {}) \"{}\" “{} {}” '{}' {}'s {}... {}-{} "
    "{}* {}¹² {}³ {}₂"
).split()
_ACCENTED = str.maketrans("aeiounc", "äéíøüñç")


def digits(rng: np.random.Generator) -> str:
    """A whole number, often of one digit."""
    return str(rng.integers(10 ** pick(rng, (1, 1, 2, 2, 2, 3, 3, 4, 5))))


def _filled(rng: np.random.Generator, forms: list[str], part: Tokens) -> str:
    form = pick(rng, forms)
    return form.format(*(part(rng) for _ in range(form.count("{}"))))


def number(rng: np.random.Generator) -> str:
    """A number with its sign, point or unit."""
    return _filled(rng, _NUMBERS, digits)


def characters(rng: np.random.Generator, lengths: tuple[int, ...] = (1, 1, 1, 2, 2, 3)) -> str:
    """A few letters or digits that spell nothing."""
    upper, decimal = string.ascii_uppercase, string.digits
    alphabet = pick(rng, [decimal, decimal, upper, upper + decimal * 2, string.ascii_letters])
    return "".join(pick(rng, alphabet) for _ in range(pick(rng, lengths)))


def plate(rng: np.random.Generator) -> str:
    """A group on a number plate or a container."""
    return characters(rng, (2, 3, 3, 4, 4, 6, 7)).upper()


def reading(rng: np.random.Generator) -> str:
    """What a seven-segment display shows."""
    return _filled(rng, ["{}", "{}", "{}.{}", "{}:{}", "-{}.{}"], digits)


def _identifier(rng: np.random.Generator) -> str:
    return pick(rng, _KEYWORDS) if rng.random() < 0.3 else SCRIPTS["latin"].word(rng)[:9]


def name(rng: np.random.Generator) -> str:
    """A variable's or a file's."""
    parts = [
        pick(rng, [_identifier, _identifier, _identifier, digits])(rng)
        for _ in range(pick(rng, (1, 1, 2, 3)))
    ]
    return pick(rng, "__-.").join(parts)


def address(rng: np.random.Generator) -> str:
    """A web or mail address, a path, a file's name or a hash."""
    if rng.random() < 0.2:
        return rng.bytes(pick(rng, (4, 8, 20))).hex()
    return _filled(rng, _ADDRESSES, name)


def long_address(rng: np.random.Generator, most_parts: int = 13) -> str:
    """One so long that from its middle neither end can be seen."""
    count = rng.integers(most_parts // 3, most_parts + 1)
    parts = [pick(rng, [_identifier, _identifier, name])(rng) for _ in range(count)]
    return pick(rng, ["https://", "", "/"]) + "".join(p + pick(rng, "////_-.") for p in parts)[:-1]


def formula(rng: np.random.Generator) -> str:
    """A term or a sign of an equation, set with spaces."""
    return pick(rng, _SIGNS) if rng.random() < 0.4 else pick(rng, [number, characters])(rng)


def code(rng: np.random.Generator) -> str:
    """A token of a program or a terminal."""
    kind = rng.random()
    if kind < 0.25:
        return pick(rng, _OPERATORS)
    if kind < 0.55:
        return _filled(rng, _CALLS, _identifier)
    if kind < 0.6:
        permissions = "".join(pick(rng, (letter, "-")) for letter in "drwxrwxrwx")
        return pick(rng, [permissions, pick(rng, "=-*#.") * int(rng.integers(2, 14))])
    return pick(rng, [_identifier] * 5 + [number, number, address])(rng)


def words(rng: np.random.Generator, script: str, prose: bool) -> Tokens:
    """A source of the words of a sign or, with ``prose``, of running text."""
    cases = (
        ["lower"] * 6 + ["upper", "capitalize"]
        if prose
        else ["upper", "upper", "capitalize", "capitalize", "lower"]
    )
    case, accents = pick(rng, cases), rng.random() < 0.1

    def bare(rng: np.random.Generator) -> str:
        common = script == "latin" and rng.random() < (0.4 if prose else 0.18)
        word = pick(rng, _COMMON) if common else SCRIPTS[script].word(rng)
        word = word[:2] + word[2:4].translate(_ACCENTED) + word[4:] if accents else word
        return (
            word.capitalize() if case == "lower" and rng.random() < 0.1 else getattr(word, case)()
        )

    def token(rng: np.random.Generator) -> str:
        kind = rng.random()
        if kind < 0.07:
            return number(rng)
        if script != "latin":
            return bare(rng) + (pick(rng, ".,:") if kind < 0.12 and SCRIPTS[script].spaced else "")
        if kind < 0.1:
            signs = [*string.ascii_uppercase, *"aAI&&&&", *_SIGNS * prose]
            return address(rng) if kind < 0.08 else pick(rng, signs)
        return _filled(rng, _PUNCTUATED, bare) if kind < (0.24 if prose else 0.15) else bare(rng)

    return token
