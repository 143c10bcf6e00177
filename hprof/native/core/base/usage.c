#include "base/usage.h"

static hp_usage (*source)(void);

hp_usage hp_current_usage(void)
{
    return source ? source() : (hp_usage){0};
}

void hp_register_usage_source(hp_usage (*measure)(void))
{
    source = measure;
}
