"""Naming a model on the command line: `NAME`, or `NAME,URL`, or `NAME,URL,KEY_VARIABLE`."""

import os
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from surefoot.core import DeclarationError

ModelLike = BaseChatModel | str

MODEL_HELP = (
    "NAME uses OPENAI_BASE_URL and OPENAI_API_KEY; NAME,URL[,KEY_VARIABLE] is any "
    "OpenAI-compatible endpoint, with its key in that environment variable"
)


def endpoint(spec: str) -> tuple[str, ModelLike]:
    """A label with no secret in it, and the model. OPENAI_API_KEY goes to no URL unless named."""
    name, url, variable, extra = (*(part.strip() for part in spec.split(",", 3)), "", "", "")[:4]
    if name and not (url or variable or "://" in name):
        return name, name
    try:
        address = urlsplit(url)
    except ValueError:
        address = urlsplit("")
    if not name or extra or address.scheme not in ("http", "https") or not address.hostname:
        raise DeclarationError(
            "Give a model as NAME, NAME,URL or NAME,URL,KEY_VARIABLE, such as "
            "qwen3,http://127.0.0.1:8000/v1."
        )
    if variable and not os.environ.get(variable):
        # What was given is not repeated, since it may be the key itself.
        raise DeclarationError(
            f"The key variable of {name} is not set. After the URL, give the name of an "
            "environment variable that holds the key."
        )
    from langchain_openai import ChatOpenAI

    key = SecretStr(os.environ[variable] if variable else "none")
    label = f"{name} at {address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"
    return label, ChatOpenAI(model=name, base_url=url, api_key=key, timeout=300)
