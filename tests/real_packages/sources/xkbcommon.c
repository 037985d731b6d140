// The layouts are files of another package.
#include <xkbcommon/xkbcommon.h>

#include "work.h"

void work(void) {
    struct xkb_context* context = xkb_context_new(XKB_CONTEXT_NO_FLAGS);
    struct xkb_rule_names names = {"evdev", "pc105", "fr", "bepo", ""};
    MUST(context);
    struct xkb_keymap* map =
        xkb_keymap_new_from_names(context, &names, XKB_KEYMAP_COMPILE_NO_FLAGS);
    MUST(map);
    struct xkb_state* state = xkb_state_new(map);
    for (int key = 24; key < 36; key++) {
        char name[64];
        xkb_keysym_get_name(xkb_state_key_get_one_sym(state, key), name, sizeof name);
        printf("%d %s\n", key, name);
    }
}
