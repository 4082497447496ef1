type Child = Node | string | number | null | undefined | false;
