#include "process/containers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
	OCI_ID_LENGTH = 64,
	UUID_LENGTH = 36,
	STATIC_POD_UID_LENGTH = 32, /* A hash of its manifest. */
};

/* A part of a path, with no NUL at its end. */
struct name {
	const char *text;
	size_t length;
};

static bool take_prefix(struct name *name, const char *prefix)
{
	size_t length = strlen(prefix);

	if (name->length < length || memcmp(name->text, prefix, length) != 0)
		return false;
	*name = (struct name){ name->text + length, name->length - length };
	return true;
}

static bool take_suffix(struct name *name, const char *suffix)
{
	size_t length = strlen(suffix);

	if (name->length < length ||
	    memcmp(name->text + name->length - length, suffix, length) != 0)
		return false;
	name->length -= length;
	return true;
}

static bool is(struct name name, const char *text)
{
	return take_prefix(&name, text) && !name.length;
}

/* "ID", "RUNTIME-ID", "RUNTIME-ID.scope" or "POD.slice:RUNTIME:ID". */
static bool find_oci(struct name name, struct name *id)
{
	take_suffix(&name, ".scope");
	if (name.length < OCI_ID_LENGTH)
		return false;
	name.length -= OCI_ID_LENGTH;
	*id = (struct name){ name.text + name.length, OCI_ID_LENGTH };
	if (strspn(id->text, HEX_DIGITS) != OCI_ID_LENGTH || take_suffix(&name, "conmon-"))
		return false;
	return !name.length || take_suffix(&name, "-") || take_suffix(&name, ":");
}

static bool find_lxc(struct name parent, struct name name, struct name *id)
{
	*id = name;
	return take_prefix(id, "lxc.payload.") || is(parent, "lxc") || is(parent, "lxc.payload");
}

static bool find_machine(struct name parent, struct name name, struct name child, struct name *id)
{
	*id = name;
	if (is(child, "supervisor"))
		return false;
	if (take_prefix(id, "systemd-nspawn@"))
		return take_suffix(id, ".service");
	if (!is(parent, "machine.slice") || !take_suffix(id, ".scope"))
		return false;
	/* libvirt registers its virtual machines in the same way. */
	return take_prefix(id, "machine-") ? !take_prefix(id, "qemu\\x2d") : is(child, "payload");
}

/* systemd writes a dash in a unit's name as \x2d. */
static void copy_unescaped(struct name name, char *id)
{
	for (const char *last = id + CONTAINER_ID_SIZE - 1; name.length && id < last; id++) {
		if (take_prefix(&name, "\\x2d")) {
			*id = '-';
		} else {
			*id = *name.text++;
			name.length--;
		}
	}
	*id = '\0';
}

static struct name name_after(struct name name)
{
	const char *text = name.text + name.length;

	text += strspn(text, "/");
	return (struct name){ text, strcspn(text, "/") };
}

bool container_of_cgroup(const char *path, char id[CONTAINER_ID_SIZE])
{
	struct name parent = { path, 0 }, found;

	*id = '\0';
	for (struct name name = name_after(parent); name.length; name = name_after(name)) {
		if (find_oci(name, &found) || find_lxc(parent, name, &found) ||
		    find_machine(parent, name, name_after(name), &found))
			copy_unescaped(found, id);
		parent = name;
	}
	return *id;
}

static bool is_unit(struct name name)
{
	static const char *const endings[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
		if (take_suffix(&name, endings[i]))
			return name.length;
	return false;
}

bool unit_of_cgroup(const char *path, char unit[CONTAINER_ID_SIZE])
{
	*unit = '\0';
	for (struct name name = name_after((struct name){ path, 0 }); name.length;
	     name = name_after(name)) {
		struct name found = name;

		/* systemd puts this before a name that might clash with a controller's files. */
		take_prefix(&found, "_");
		if (is_unit(found))
			snprintf(unit, CONTAINER_ID_SIZE, "%.*s", (int)found.length, found.text);
	}
	return *unit;
}

/* "podUID", or "kubepods-QOS-podUID.slice" with underscores, perhaps before ":RUNTIME:ID". */
static bool find_pod(struct name name, struct name *uid)
{
	const char *mark = memmem(name.text, name.length, "-pod", strlen("-pod"));
	const char *rest;

	if (!mark && !take_prefix(&name, "pod"))
		return false;
	uid->text = mark ? mark + strlen("-pod") : name.text;
	uid->length = strspn(uid->text, HEX_DIGITS "-_");
	rest = uid->text + uid->length;
	if (uid->length != UUID_LENGTH && uid->length != STATIC_POD_UID_LENGTH)
		return false;
	return mark ? !strncmp(rest, ".slice", strlen(".slice")) : !*rest || *rest == '/';
}

bool pod_of_cgroup(const char *path, char uid[CONTAINER_ID_SIZE])
{
	struct name found;

	*uid = '\0';
	for (struct name name = name_after((struct name){ path, 0 }); name.length;
	     name = name_after(name))
		if (find_pod(name, &found))
			copy_unescaped(found, uid);
	for (char *mark = uid; (mark = strchr(mark, '_'));)
		*mark = '-';
	return *uid;
}
