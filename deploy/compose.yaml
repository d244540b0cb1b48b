# nginx, two replicas and Redis. docs/how-to/run-replicas.md says how to run it.
name: switchboard

x-replica: &replica
  build: ..
  restart: unless-stopped
  # Longer than limits.drainTimeout, so that calls in flight can end.
  stop_grace_period: 40s
  # The owner of .env, which nobody else may read.
  user: ${GATEWAY_USER:-node}
  environment:
    HOME: /tmp
  volumes:
    # A mount of one file keeps showing the old one after a save, and a container's variables never change. So the
    # gateway reads gateway.yaml and .env from the folder, and a key that is removed from either ends at once.
    - .:/etc/switchboard:ro
    # One folder for both, so that one `switchboard login` serves both.
    - state:/var/lib/switchboard
  depends_on: [redis]

services:
  gateway-1: *replica
  gateway-2: *replica

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    # It holds callers' logins, and which approvals and tokens are spent, so it must neither evict nor forget.
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory, 1gb, --maxmemory-policy, noeviction]
    volumes:
      - redis:/data

  nginx:
    image: nginx:stable-alpine
    restart: unless-stopped
    # Plain HTTP, so only on loopback. Add TLS before you publish it.
    ports: ["127.0.0.1:7447:8080"]
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      gateway-1: { condition: service_healthy }
      gateway-2: { condition: service_healthy }

volumes:
  state:
  redis:
