def notices(mailbox, **pace):
    """A `[notices]` table that, unless told otherwise, mails at once."""
    head = f'[notices]\nhost = "127.0.0.1"\nport = {mailbox.port}\nsecurity = "none"'
    lines = [f"{key} = {value}" for key, value in ({"gather": 0, "spacing": 0} | pace).items()]
    return "\n".join([head, 'sender = "Sendoff <sendoff@example.test>"', *lines, ""])
