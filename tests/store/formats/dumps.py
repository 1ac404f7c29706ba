"""A Redis database as JSON, which unlike DUMP suits any server. Each byte is one Latin-1 character."""

import json

import redis

_READ = {
    "string": lambda client, key: client.get(key),
    "list": lambda client, key: client.lrange(key, 0, -1),
    "set": lambda client, key: sorted(client.smembers(key)),
    "hash": lambda client, key: client.hgetall(key),
    "zset": lambda client, key: dict(client.zrange(key, 0, -1, withscores=True)),
    "stream": lambda client, key: client.xrange(key),
}
_WRITE = {
    "string": lambda client, key, value: client.set(key, value),
    "list": lambda client, key, value: client.rpush(key, *value),
    "set": lambda client, key, value: client.sadd(key, *value),
    "hash": lambda client, key, value: client.hset(key, mapping=value),
    "zset": lambda client, key, value: client.zadd(key, value),
    "stream": lambda client, key, value: [client.xadd(key, fields, id) for id, fields in value],
}


def connected(url):
    return redis.Redis.from_url(url, encoding="latin-1", decode_responses=True)


def dump(url):
    with connected(url) as client:
        kinds = {key: client.type(key) for key in sorted(client.scan_iter())}
        assert all(client.ttl(key) == -1 for key in kinds), "a dump does not keep a key's time to live"
        data = {key: [kind, _READ[kind](client, key)] for key, kind in kinds.items()}
    return json.dumps(data, indent=1).encode() + b"\n"


def load(url, dumped):
    with connected(url) as client:
        for key, (kind, value) in json.loads(dumped).items():
            _WRITE[kind](client, key, value)
