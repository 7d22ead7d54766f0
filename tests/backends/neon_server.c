/* Runs under qemu, and calls the kernel that each line of input names. emulated_neon.py is its client. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* On AArch64, doubles have registers of their own, so one call with enough of each kind suits every kernel. */
typedef struct {
    double doubles[8];
    int64_t words[40];
} Arguments;
#define EIGHT(all, at) all[at], all[at + 1], all[at + 2], all[at + 3], all[at + 4], all[at + 5], all[at + 6], all[at + 7]

int main(int count, char **given) {
    Arguments *shared = mmap(0, atol(given[2]), PROT_READ | PROT_WRITE, MAP_SHARED, open(given[1], O_RDWR), 0);
    setlinebuf(stdout);
    printf("%ld\n", (long)shared);
    char kind[16], name[64];
    while (scanf("%15s %63s", kind, name) == 2) {
        void *symbol = dlsym(RTLD_DEFAULT, name);
        const int64_t *words = shared->words;
        if (kind[0] == 'h') printf("%d\n", symbol != NULL); /* has */
        else if (kind[0] == 'r') printf("%d\n", *(int *)symbol); /* read */
        else {
            const char *status = ((const char *(*)())symbol)(EIGHT(shared->doubles, 0), EIGHT(words, 0),
                EIGHT(words, 8), EIGHT(words, 16), EIGHT(words, 24), EIGHT(words, 32));
            puts(status ? status : "");
        }
    }
}
