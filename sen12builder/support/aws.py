"""Finds a user's own cloud credentials, without asking a metadata service unless told to."""

import os
from typing import Any

from sen12builder.errors import InputError

INSTANCE_VARIABLE = "SEN12BUILDER_INSTANCE_CREDENTIALS"
INSTANCE_ADVICE = f"To use this machine's own cloud identity, set {INSTANCE_VARIABLE}=1."


def may_use_instance_identity() -> bool:
    """Off a cloud machine, looking for a metadata service only hangs, so it has to be asked for."""
    return os.environ.get(INSTANCE_VARIABLE, "") not in ("", "0")


def aws_session() -> Any:
    """A botocore session: it knows the environment, `~/.aws`, single sign-on and web identities."""
    from botocore.session import Session

    session = Session()
    if not may_use_instance_identity():
        for source in ("iam-role", "container-role"):
            session.get_component("credential_provider").remove(source)
    return session


def aws_credentials(purpose: str) -> Any:
    """The usual AWS credentials, or an error that says how to give them."""
    from botocore.exceptions import BotoCoreError

    try:
        credentials = aws_session().get_credentials()
    except BotoCoreError as error:
        raise InputError(f"{purpose} needs AWS credentials: {error}") from None
    if credentials is None:
        raise InputError(
            f"{purpose} needs AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            f"or AWS_PROFILE. {INSTANCE_ADVICE}"
        )
    return credentials
