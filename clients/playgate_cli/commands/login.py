"""Signing the command line in and out."""

import os
import time

from playgate import v1 as pb
from playgate.errors import PlaygateError, Reason
from playgate.names import digest
from playgate_cli import times
from playgate_cli.session import Session
from playgate_cli.terminal import bold, cyan, note, say, yellow
from playgate_client.logins import login_file, save_login, saved_login


def login(session: Session) -> None:
    """Sign in through your browser.

    You confirm a short code in the console. The browser can be on any machine.
    """
    client = session.anonymous
    begun = client.begin_login()
    note("Open ", cyan(begun.verification_uri), " and enter the code ", bold(begun.user_code))
    # The server ends the wait, by refusing a code that has expired.
    while not (receipt := client.collect_login(device_code=begun.device_code)).token:
        time.sleep(begun.interval)
    save_login(client.address, receipt)
    person = client.acting_as(receipt.token).get_principal()
    if not session.printed_json(person):
        until = times.exact(receipt.token_expire_time)
        say(f"Signed in to {client.address} as ", bold(person.name), f" until {until}.")
    if "PLAYGATE_TOKEN" in os.environ:
        note(yellow("PLAYGATE_TOKEN is set, and is used instead until you unset it."))


def logout(session: Session) -> None:
    """Sign out, and revoke the token that `login` saved."""
    address, receipt = session.anonymous.address, pb.Receipt()
    if token := saved_login(address):
        try:
            token_id = digest(token.encode())[:12]
            receipt = session.anonymous.acting_as(token).revoke_token(token_id=token_id)
        except PlaygateError as error:
            if error.reason is not Reason.UNAUTHENTICATED:  # That means it has ended already.
                raise
        login_file(address).unlink()
    if not session.printed_json(receipt):
        say(f"Signed out of {address}." if token else f"You are not signed in to {address}.")
