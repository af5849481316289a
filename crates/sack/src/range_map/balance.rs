//! Keeps the search tree balanced, as a weak AVL tree.
//!
//! A child ranks one or two below its parent, a missing child has rank 0, and a leaf has rank 1.
//! The height is then at most 2 log n whatever order a peer chooses, and rebalancing takes
//! amortised constant time. The root is the right child of the sentinel.

use std::mem;

use super::{END, Entry, Id, LEFT, RIGHT, RangeMap};

impl<V: Copy + Default, const HINTS: usize> RangeMap<V, HINTS> {
    /// Adds to the tree an entry that is already on the list.
    #[inline]
    pub(super) fn attach(&mut self, id: Id) {
        let [previous, next] = self[id].neighbours;
        let is_left = next != END && self[next].children[LEFT] == END;
        let (parent, side) = if is_left { (next, LEFT) } else { (previous, RIGHT) };
        self[parent].children[side] = id;
        let entry = &mut self[id];
        (entry.parent, entry.rank) = (parent, 1);
        self.rebalance_after_growth(id);
    }

    /// Takes out of the tree an entry that is still on the list.
    #[inline]
    pub(super) fn detach(&mut self, id: Id) {
        let [left, right] = self[id].children;
        if left == END || right == END {
            let (parent, side) = self.place(id);
            self.set_child(parent, side, if left == END { right } else { left });
            return self.rebalance_after_shrinking(parent, side);
        }
        // The successor has no left child, so it is easy to lift out, and can stand in.
        let successor = self.next(id);
        let (shrunk, shrunk_side) = self.place(successor);
        self.set_child(shrunk, shrunk_side, self[successor].children[RIGHT]);
        let Entry { children: [left, right], rank, .. } = self[id];
        let (parent, side) = self.place(id);
        self.set_child(parent, side, successor);
        self.set_child(successor, LEFT, left);
        self.set_child(successor, RIGHT, right);
        self[successor].rank = rank;
        self.rebalance_after_shrinking(if shrunk == id { successor } else { shrunk }, shrunk_side);
    }

    #[inline]
    fn rebalance_after_growth(&mut self, mut id: Id) {
        loop {
            let Entry { parent, rank, .. } = self[id];
            let Entry { children, rank: parent_rank, .. } = self[parent];
            self.visits += 1;
            if parent == END || parent_rank != rank {
                return;
            }
            let side = usize::from(children[RIGHT] == id);
            if rank - self[children[1 - side]].rank == 1 {
                self[parent].rank += 1;
                id = parent;
                continue;
            }
            if self.rank_gap(id, 1 - side) == 2 {
                self.rotate_up(id);
            } else {
                let inner = self[id].children[1 - side];
                self.rotate_up(inner);
                self.rotate_up(inner);
                self[inner].rank += 1;
                self[id].rank -= 1;
            }
            self[parent].rank -= 1;
            return;
        }
    }

    #[inline]
    fn rebalance_after_shrinking(&mut self, mut id: Id, mut side: usize) {
        while id != END {
            self.visits += 1;
            let Entry { children, rank, .. } = self[id];
            let sibling = children[1 - side];
            if children == [END; 2] {
                self[id].rank = 1;
            } else if rank - self[children[side]].rank < 3 {
                return;
            } else if rank - self[sibling].rank == 2 {
                self[id].rank -= 1;
            } else {
                self.visits += 1;
                if self.rank_gap(sibling, LEFT) == 1 || self.rank_gap(sibling, RIGHT) == 1 {
                    return self.rotate_towards(id, side);
                }
                self[id].rank -= 1;
                self[sibling].rank -= 1;
            }
            (id, side) = self.place(id);
        }
    }

    /// Moves weight from the taller child of `id` to `side`.
    #[inline]
    fn rotate_towards(&mut self, id: Id, side: usize) {
        let taller = self[id].children[1 - side];
        if self.rank_gap(taller, 1 - side) == 1 {
            self.rotate_up(taller);
            self[taller].rank += 1;
            self[id].rank = if self[id].children == [END; 2] { 1 } else { self[id].rank - 1 };
        } else {
            let inner = self[taller].children[side];
            self.rotate_up(inner);
            self.rotate_up(inner);
            self[inner].rank += 2;
            self[taller].rank -= 1;
            self[id].rank -= 2;
        }
    }

    #[inline]
    fn rotate_up(&mut self, id: Id) {
        let (parent, side) = self.place(id);
        let grandparent = mem::replace(&mut self[parent].parent, id);
        let entry = &mut self[id];
        entry.parent = grandparent;
        let inner = mem::replace(&mut entry.children[1 - side], parent);
        self.set_child(parent, side, inner);
        let children = &mut self[grandparent].children;
        children[usize::from(children[RIGHT] == parent)] = id;
        self.visits += 1;
    }

    /// The parent of `id`, and the side on which `id` hangs.
    #[inline]
    fn place(&self, id: Id) -> (Id, usize) {
        let parent = self[id].parent;
        (parent, usize::from(self[parent].children[RIGHT] == id))
    }

    #[inline]
    fn rank_gap(&self, id: Id, side: usize) -> u8 {
        self[id].rank - self[self[id].children[side]].rank
    }

    #[inline]
    fn set_child(&mut self, parent: Id, side: usize, child: Id) {
        self[parent].children[side] = child;
        self[child].parent = parent;
    }
}
