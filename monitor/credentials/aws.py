"""Tokens for Amazon MSK, which AWS's own library signs with this process's AWS credentials."""

import time

from monitor.credentials.files import CredentialError

_KEY = "kafka.sasl.oauth.aws_region"


def signed_token(region: str) -> tuple[str, float]:
    """A token, and the seconds it has to live."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise CredentialError(
            f"{_KEY} needs an extra. Install it in the monitor's clone: pip install '.[msk]'"
        ) from None
    try:
        token, expires_ms = generate_auth_token(region)
    except Exception as error:  # its text can quote the output of a credential_process
        # The library does not notice that it found no credentials, and trips over None.
        cause = "none were found" if isinstance(error, AttributeError) else type(error).__name__
        raise CredentialError(
            f"Cannot get AWS credentials for {_KEY} ({cause}). Give the monitor an IAM role, or "
            "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from None
    return token, expires_ms / 1000 - time.time()
