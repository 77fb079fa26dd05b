from sendoff.management.commands import pause


class Command(pause.Command):
    help = "Send again after a pause."
    paused = False
    verb = "Resumed"
