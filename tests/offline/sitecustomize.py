"""Refuses every address but loopback. Python imports it in each process that the tests start."""

import ipaddress
import socket
import sys


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "", None, socket.gethostname())


def refuse_other_hosts(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if not is_loopback(host.decode() if isinstance(host, bytes) else host):
        raise OSError(f"Tests may reach loopback only, not {host}")


sys.addaudithook(refuse_other_hosts)
