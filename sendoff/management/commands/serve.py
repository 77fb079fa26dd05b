from sendoff.management.commands import web


class Command(web.Command):
    help = "Run the web server, the delivery worker and the background jobs together."
    with_worker = True
