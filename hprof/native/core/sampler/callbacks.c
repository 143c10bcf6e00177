#include "sampler/callbacks.h"

static bool allow(size_t size)
{
    (void)size;
    return true;
}

static void ignore_size(size_t size)
{
    (void)size;
}

static void ignore_site(struct hp_site *site)
{
    (void)site;
}

static void ignore_portion(struct hp_portion *portion)
{
    (void)portion;
}

static void ignore_switch(bool wanted)
{
    (void)wanted;
}

static void ignore(void)
{
}

hp_request_guard hp_guard = {allow, allow, ignore_size, ignore};
hp_table_observer hp_observer = {ignore_site, ignore_portion, ignore_size, ignore, ignore, ignore};
hp_native_switch *hp_switch_native = ignore_switch;

_Atomic uint64_t hp_live_bytes_mark = UINT64_MAX;

void hp_register_request_guard(hp_request_guard guard)
{
    hp_guard = guard;
}

void hp_register_table_observer(hp_table_observer observer)
{
    hp_observer = observer;
}

void hp_register_native_switch(hp_native_switch *set_native)
{
    hp_switch_native = set_native;
}
