"""Keeping the passwords and tokens in URLs out of everything that is shown or saved."""

import re

_SCHEME = r"(?i)^(\s*[a-z][a-z0-9+.-]*://)"
# The first form is a password with an unescaped / ? or #, told from a port by not being a number.
_USER = _SCHEME + r"(?:[^/?#:@\[]*:(?!\d*(?:[/?#]|$))[^@]*@)?(?:[^/?#]*@)?"
_SECRET_WORD = "token|secret|passw|pwd|credential|signature|auth|key|sig|jwt|session"
_SECRET_PARAMETER = rf"(?i)(?:[\w.-]{{0,40}}(?:{_SECRET_WORD})[\w.-]{{0,40}}|code|pat|pass)="
_URL_IN_TEXT = r"(?i)[a-z][a-z0-9+.-]{0,15}://\S+"
_QUERY = r"\?[^\s'\"]*[^\s'\":,;.)]"
# In a pool of sources, as in /t/tiff/tiff-4.tar.gz, what follows /t/ is a name that comes again.
TOKEN = r"(?<![^/])t/(?!(t[^/]+)/\S*\1)(?:[^/?#\s]+/|[\w-]+(?![^\s?#'\"):,]))"
"""Matches conda's t/TOKEN/ in a path."""


def without_login(url: str) -> str:
    return re.sub(_USER, r"\1", url)


def without_credentials(url: str) -> str:
    """`url` with no login, no /t/TOKEN/, and no query parameter that is named like a secret."""
    if url.lower().startswith(("file:", "/")):
        return url
    location, hash_sign, fragment = without_login(url).partition("#")
    base, _, query = location.partition("?")
    harmless = "&".join(part for part in query.split("&") if not re.match(_SECRET_PARAMETER, part))
    return re.sub(TOKEN, "", base) + ("?" if harmless else "") + harmless + hash_sign + fragment


def shown_url(url: str) -> str:
    """`url` for a message. Its whole query goes, since a secret may have any name."""
    is_local = url.lower().startswith(("file:", "/"))
    return url if is_local else re.sub(_QUERY, "", without_credentials(url))


def scrub_urls(text: str) -> str:
    """Any message, with each URL in it fit to show."""
    return re.sub(_URL_IN_TEXT, lambda found: shown_url(found[0]), text) if "://" in text else text


def scrub(text: str) -> str:
    """The words of pip or rattler, which also quote URLs without their scheme or host."""
    text = re.sub(r"[^\s/:@'\"]+:[^\s@]+@(?=[\w\[])", "", scrub_urls(text))
    text = re.sub(r"'[^']*'(?= is not a valid host)", "the URL", text)  # a login cut at a # or /
    return re.sub(rf"{TOKEN}|(?<=\S){_QUERY}", "", text)
