from unittest import mock

mailer = mock.Mock()


def render_letter(n):
    return f"Dear customer {n}, " * 500


for n in range(3500):
    mailer.send(to=n, body=render_letter(n))
print("done")
