// The functions of the libraries that we write. elf_writing.py holds the assembled bytes.

    .text
start:
    // Where the loader puts the addresses of what the library imports.
    .set first_import, start - 0x10000 - 8
    .set second_import, first_import - 8

// The resolver of an indirect symbol, which gives the address of `environ`.
#if defined(ENVIRON) && defined(__x86_64__)
    mov first_import(%rip), %rax
    ret
#elif defined(ENVIRON)
    ldr x0, first_import
    ret

// The other two end with a table. Each row has its length in two bytes, a name, and the name to use
// instead. A length of 0 ends the table.

// getenv. For a variable that is not set, it asks for the other name.
#elif defined(GETENV) && defined(__x86_64__)
    push %rdi
    call *first_import(%rip)
    pop %rdi
    test %rax, %rax
    jnz done
    lea table(%rip), %r9
row:
    xor %ecx, %ecx
    movzwl (%r9), %r8d
    test %r8d, %r8d
    jz done
compare:
    movzbl 2(%r9, %rcx), %edx
    cmp (%rdi, %rcx), %dl
    jne next
    inc %ecx
    test %dl, %dl
    jnz compare
    lea 2(%r9, %rcx), %rdi
    jmp *first_import(%rip)
next:
    add %r8, %r9
    jmp row
done:
    ret
table:
#elif defined(GETENV)
    stp x0, x30, [sp, -16]!
    ldr x16, first_import
    blr x16
    ldp x1, x30, [sp], 16
    cbnz x0, done
    adr x9, table
row:
    mov x10, x9
    mov x12, x1
    ldrh w11, [x10], 2
    cbz w11, done
    add x9, x9, x11
compare:
    ldrb w13, [x10], 1
    ldrb w14, [x12], 1
    cmp w13, w14
    b.ne row
    cbnz w13, compare
    mov x0, x10
    ldr x16, first_import
    br x16
done:
    ret
table:

// dlopen, with its first argument looked up in the table.
//
// The second import has more flags, in four bytes, and then the start of a path. The flags are added
// for a name in the table, and for a path that starts so.
//
// It ends by jumping to the real dlopen, which thus sees the library as its caller, and searches
// that one's run path.
#elif defined(__x86_64__)
    test %rdi, %rdi
    jz open
    mov second_import(%rip), %r9
    lea table(%rip), %rax
row:
    xor %ecx, %ecx
    movzwl (%rax), %r8d
    test %r8d, %r8d
    jz compare_path
compare_name:
    movzbl 2(%rax, %rcx), %edx
    cmp (%rdi, %rcx), %dl
    jne next
    inc %ecx
    test %dl, %dl
    jnz compare_name
    lea 2(%rax, %rcx), %rdi
add_flags:
    or (%r9), %esi
open:
    jmp *first_import(%rip)
next:
    add %r8, %rax
    jmp row
compare_path:
    movzbl 4(%r9, %rcx), %edx
    test %dl, %dl
    jz add_flags
    cmp (%rdi, %rcx), %dl
    jne open
    inc %ecx
    jmp compare_path
table:
#else
    cbz x0, open
    ldr x17, second_import
    ldr w15, [x17], 4
    adr x9, table
row:
    mov x10, x9
    mov x12, x0
    ldrh w11, [x10], 2
    cbz w11, compare_path
    add x9, x9, x11
compare_name:
    ldrb w13, [x10], 1
    ldrb w14, [x12], 1
    cmp w13, w14
    b.ne row
    cbnz w13, compare_name
    mov x0, x10
add_flags:
    orr w1, w1, w15
open:
    ldr x16, first_import
    br x16
compare_path:
    ldrb w13, [x17], 1
    cbz w13, add_flags
    ldrb w14, [x12], 1
    cmp w13, w14
    b.eq compare_path
    b open
table:
#endif
