// Each filter is another package, of which Python may have loaded other copies.
#include <archive.h>
#include <archive_entry.h>

#include "work.h"

void work(void) {
    const char* filters[] = {"xz", "zstd", "bzip2", "lz4"};
    for (int i = 0; i < 4; i++) {
        char packed[20000];
        size_t size;
        struct archive* tar = archive_write_new();
        archive_write_set_format_ustar(tar);
        archive_write_set_bytes_in_last_block(tar, 1);
        MUST(archive_write_add_filter_by_name(tar, filters[i]) == ARCHIVE_OK);
        MUST(archive_write_open_memory(tar, packed, sizeof packed, &size) == ARCHIVE_OK);
        struct archive_entry* entry = archive_entry_new();
        archive_entry_set_pathname(entry, "note");
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, 9);
        MUST(!archive_write_header(tar, entry) && archive_write_data(tar, "some text", 9) == 9);
        MUST(archive_write_free(tar) == ARCHIVE_OK);
        print_digest(filters[i], packed, size);
    }
    puts(archive_version_details());
}
