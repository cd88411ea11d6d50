"""Keycloak as the issuer at which people log in to the console and the CLI."""

from uuid import uuid4

from rig.servers import keycloak
from rig.servers.gateway import Gateway

GROUPS_BY_USER = {"ada": ["platform"], "otto": ["audit"], "rita": ["analysts"], "nils": []}
BRIEF_TOKEN_SECONDS = 4
GRANTS = {"platform": "admin", "audit": "audit"}


def trust(
    front: Gateway, corp: keycloak.Provider, token_seconds: int = 1800, id_token: bool = False
) -> None:
    """Registers the console and the CLI at Keycloak, and Keycloak as the issuer `corp`."""
    console, cli, secret = f"console-{uuid4()}", f"cli-{uuid4()}", uuid4().hex
    lifespan = {"access.token.lifespan": str(token_seconds)}
    corp.add_client(
        console,
        {
            "secret": secret,
            "redirectUris": [f"{front.url}/console/callback"],
            "attributes": lifespan | {"pkce.code.challenge.method": "S256"},
        },
    )
    device_flow = {"oauth2.device.authorization.grant.enabled": "true"}
    corp.add_client(cli, {"publicClient": True, "attributes": lifespan | device_flow})
    issuer = {
        "issuer": corp.issuer,
        "audiences": [console if id_token else keycloak.AUDIENCE],
        "subject-claim": "preferred_username",
        "console": {"client-id": console, "client-secret": secret},
        "cli": {"client-id": cli},
    }
    front.admin("PUT", "issuers/corp", json=issuer)
    for group, role in GRANTS.items():
        front.admin("PUT", f"grants/{group}", json={"grantee": f"group:corp/{group}", "role": role})


def end_sessions(corp: keycloak.Provider, user: str) -> None:
    [found] = corp.administer("GET", f"/{keycloak.REALM}/users?username={user}")
    corp.administer("POST", f"/{keycloak.REALM}/users/{found['id']}/logout")
