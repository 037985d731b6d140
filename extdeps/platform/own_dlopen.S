// dlopen, with its first argument looked up in a table. elf_writing.py holds the assembled bytes.
//
// It ends by jumping to the real dlopen, which thus sees the library as its caller, and searches
// that one's run path. Each row of the table has its length in two bytes, a name, and the name to
// open instead. A length of 0 ends the table.

    .text
start:
    .set real_dlopen, start - 0x10000 - 8

#if defined(__x86_64__)
    test %rdi, %rdi
    jz open
    lea table(%rip), %rax
row:
    movzwl (%rax), %r8d
    test %r8d, %r8d
    jz open
    xor %ecx, %ecx
compare:
    movzbl 2(%rax, %rcx), %edx
    cmp (%rdi, %rcx), %dl
    jne next
    inc %ecx
    test %dl, %dl
    jnz compare
    lea 2(%rax, %rcx), %rdi
open:
    jmp *real_dlopen(%rip)
next:
    add %r8, %rax
    jmp row
#else
    cbz x0, open
    adr x9, table
row:
    mov x10, x9
    ldrh w11, [x10], 2
    cbz w11, open
    add x9, x9, x11
    mov x12, x0
compare:
    ldrb w13, [x10], 1
    ldrb w14, [x12], 1
    cmp w13, w14
    b.ne row
    cbnz w13, compare
    mov x0, x10
open:
    ldr x16, real_dlopen
    br x16
#endif

table:
